"""The views, apart from the code that draws them, which is slow to import."""

TEMPLATE_VIEWS = ("plates", "slices", "dependencies", "states")
PLOTS = ("series", "filtered")
VIEWS = (*TEMPLATE_VIEWS, "network", "factors", "junction-tree", "posteriors", *PLOTS)
