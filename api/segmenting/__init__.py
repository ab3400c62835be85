"""The API's side of a segment request: admitting it, reading its image, and awaiting the worker."""
