"""Options of the vendor's compiler."""
