"""A module for each line of `files.FORMATS`, with ``read(file, hints, resources) -> list[Field]``.

A reader reads only the header, and enters what must stay open into ``resources``. Whatever it raises
becomes one line that names the file.
"""
