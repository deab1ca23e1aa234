- type: replace
  path: /coab_completion_marker?
  value: ((coab_completion_marker))
