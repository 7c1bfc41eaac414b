"""Format 2, which docs/format.md documents: a `write_` and a `read_` function for each record.

Every key and every kind is a literal here, so renaming a class or a field changes no file. A name
from the user's data is always a value, never a key.
"""
