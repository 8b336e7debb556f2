"""What only a simulator offers. Each module or package is one optional part."""
