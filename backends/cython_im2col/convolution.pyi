from convref.dtypes import Array

def gather(
    cells: Array, terms: Array, rows: Array, width: int, step: int, columns: Array
) -> None: ...
def scatter(
    cells: Array, terms: Array, rows: Array, width: int, step: int, columns: Array
) -> None: ...
def add_outputs(
    cells: Array, terms: Array, rows: Array, width: int, step: int, filters: Array, outputs: Array
) -> None: ...
def add_input_gradient(
    cells: Array, terms: Array, rows: Array, width: int, step: int, filters: Array, outputs: Array
) -> None: ...
def add_weight_gradient(
    cells: Array, terms: Array, rows: Array, width: int, step: int, filters: Array, outputs: Array
) -> None: ...
