defaults:
  mode: automatic
