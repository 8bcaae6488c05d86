# Load this after overlay.yaml when you serve the judge yourself, so that Gym starts none.
genrm_model: null
