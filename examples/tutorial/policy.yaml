defaults:
  mode: automatic
  sharing: session
