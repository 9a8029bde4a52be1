"""`verify`: compares logic on both engines, or tables with their namesakes in another database."""
