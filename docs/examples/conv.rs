use std::slice::{from_raw_parts, from_raw_parts_mut};

/// `convref_shape`. Each array is (depth, height, width).
#[repr(C)]
pub struct Shape {
    ndim: i64,
    batch: i64,
    in_channels: i64,
    out_channels: i64,
    groups: i64,
    input: [i64; 3],
    output: [i64; 3],
    kernel: [i64; 3],
    stride: [i64; 3],
    dilation: [i64; 3],
    pad_before: [i64; 3],
    pad_after: [i64; 3],
}

/// A 1×1 convolution. It declines every other shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conv(
    s: &Shape, x: *const f32, w: *const f32, bias: *const f32, y: *mut f32,
) -> i32 {
    if s.kernel != [1; 3] || s.stride != [1; 3] || s.input != s.output || s.groups != 1 {
        return 1;
    }
    let [batch, ins, outs] = [s.batch, s.in_channels, s.out_channels].map(|n| n as usize);
    let cells = s.input.iter().product::<i64>() as usize;
    let x = unsafe { from_raw_parts(x, batch * ins * cells) };
    let w = unsafe { from_raw_parts(w, outs * ins) };
    let y = unsafe { from_raw_parts_mut(y, batch * outs * cells) };
    for (at, out) in y.iter_mut().enumerate() {
        let (n, o, cell) = (at / cells / outs, at / cells % outs, at % cells);
        let sum: f32 = (0..ins).map(|k| x[(n * ins + k) * cells + cell] * w[o * ins + k]).sum();
        *out = sum + if bias.is_null() { 0.0 } else { unsafe { *bias.add(o) } };
    }
    0
}
