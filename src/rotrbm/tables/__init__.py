"""Tables: a file in, a DataFrame out, and the one join of a table to images."""

from .new_joining import Join, Names, NoMatchError, join
from .new_reading import (
    PLATE_HEADINGS,
    WELL_HEADINGS,
    TableLike,
    columns_called,
    find_column,
    headed,
    read_table,
    table_name,
    to_numbers,
)
from .text import heading
from .wells import ROW_NAMES, locate, well_name, well_position
from .writing import TableWriter
