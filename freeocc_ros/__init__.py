"""Live open-vocabulary occupancy mapping for RGB-D cameras."""

from pkgutil import extend_path

# Lets a checkout find the generated `msg` and `srv` packages of the installed copy.
__path__ = extend_path(__path__, __name__)
