"""Routes, one file for each resource. `app.ROUTERS` lists them."""
