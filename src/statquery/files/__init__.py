"""Tables in files: reading them as people save them, and writing them without loss.

A *part* is one file, and yields its cells as they are stored. A `FileTable` joins the parts,
surveys each column over all of them, and settles on one reading per column.
"""

from statquery.files.paths import find_files
from statquery.files.table import FileTable, open_table
from statquery.files.writing import check_output, write_table

__all__ = ["FileTable", "check_output", "find_files", "open_table", "write_table"]
