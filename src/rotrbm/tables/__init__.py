"""Tables: a file in, a DataFrame out, and the one join of a table to images."""

from .coordinates import Coordinates, positions_in, read_coordinates
from .joining import OBJECT_HEADINGS, Join, Names, NoMatchError, aliases_in, join
from .reading import (
    COLUMN_HEADINGS,
    FILE_HEADINGS,
    LABEL_HEADINGS,
    PLATE_HEADINGS,
    REMARK_HEADINGS,
    ROW_HEADINGS,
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
from .writing import FeatureColumns, TableWriter, as_anndata, csv_bytes
