"""The `rest` system. dlt signs in and tries again; we see to it that no page is lost and no secret strays."""
