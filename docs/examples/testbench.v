// The design under test: one multiplication of bytes a clock, into a 32-bit sum.
module mac (
    input clock, clear,
    input signed [7:0] x, x_zero, w, w_zero,
    output reg signed [31:0] sum
);
  always @(posedge clock) sum <= clear ? 0 : sum + (x - x_zero) * (w - w_zero);
endmodule

// Feeds it every window of every vector. Start it in the vectors' folder.
module testbench;
  localparam WORDS = 1 << 16;
  reg [31:0] count[0:0], layer[0:25], w_zeros[0:WORDS-1], y[0:WORDS-1];
  reg [7:0] xs[0:WORDS-1], ws[0:WORDS-1], x, x_zero, w, w_zero;
  reg clock = 0, clear;
  wire [31:0] sum;
  mac dut (clock, clear, x, x_zero, w, w_zero, sum);

  integer batch, groups, inputs, outputs, height, width, out_h, out_w, kernel_h, kernel_w;
  integer v, at, f, n, channels, taps, tap, c, row, col;

  task tick;
    begin
      #1 clock = 1;
      #1 clock = 0;
    end
  endtask

  initial begin
    $readmemh("inputs/count.hex", count);
    for (v = 0; v < count[0]; v++) begin
      $readmemh($sformatf("inputs/%03d_layer.hex", v), layer);
      {batch, groups, inputs, outputs} = {layer[1], layer[2], layer[3], layer[4]};
      {height, width, out_h, out_w} = {layer[10], layer[11], layer[12], layer[13]};
      {kernel_h, kernel_w} = {layer[14], layer[15]};
      x_zero = layer[6];
      channels = inputs / groups;
      taps = channels * kernel_h * kernel_w;
      $readmemh($sformatf("inputs/%03d_x.hex", v), xs, 0, batch * inputs * height * width - 1);
      $readmemh($sformatf("inputs/%03d_w.hex", v), ws, 0, outputs * taps - 1);
      $readmemh($sformatf("inputs/%03d_w_zero.hex", v), w_zeros, 0, outputs - 1);

      for (at = 0; at < batch * outputs * out_h * out_w; at++) begin
        f = at / (out_h * out_w) % outputs;
        n = at / (out_h * out_w * outputs);
        w_zero = w_zeros[f];
        clear = 1;
        tick;
        clear = 0;
        for (tap = 0; tap < taps; tap++) begin
          c = f / (outputs / groups) * channels + tap / (kernel_h * kernel_w);
          // Position × stride + tap × dilation − padding
          row = at / out_w % out_h * layer[16] + tap / kernel_w % kernel_h * layer[18] - layer[20];
          col = at % out_w * layer[17] + tap % kernel_w * layer[19] - layer[21];
          if (row < 0 || row >= height || col < 0 || col >= width) x = x_zero;
          else x = xs[((n*inputs+c)*height+row)*width+col];
          w = ws[f*taps+tap];
          tick;
        end
        y[at] = sum;
      end
      $writememh($sformatf("results/%03d_y.hex", v), y, 0, at - 1);
    end
  end
endmodule
