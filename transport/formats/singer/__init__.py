"""Singer messages and catalogs: one decoder and one encoder for every tap and target."""
