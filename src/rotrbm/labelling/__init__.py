"""The local server behind ``rotrbm label``. It shares the report's front end."""
