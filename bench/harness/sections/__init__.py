"""Each module measures one part of the report."""
