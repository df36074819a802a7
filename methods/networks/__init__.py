"""The torch side of methods. Imported inside `impute`, so that reading a record stays light."""
