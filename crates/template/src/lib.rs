//! Heat templates: merging, scaling, parameters, functions and dependencies.
