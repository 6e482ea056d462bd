"""Many attempts from one plan: `lineup` orders them, `dispatch` hands them to boxes, and `journal` remembers them."""
