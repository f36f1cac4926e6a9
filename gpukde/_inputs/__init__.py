"""From the caller's holders to checked columns, and the passes over them."""
