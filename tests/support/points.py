"""Parameter points for tests of a likelihood."""


def build_point(model, **values):
    """Return the start point of `model`, with `values` by parameter name."""
    point = model.parameters.start.copy()
    for name, value in values.items():
        point[model.parameters.slices[name]] = value
    return point
