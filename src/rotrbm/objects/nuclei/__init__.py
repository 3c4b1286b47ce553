"""Finding nuclei with a small network that shares its filters over quarter turns."""

from .finder import Segmentation, find_nuclei, implausible

__all__ = ["Segmentation", "find_nuclei", "implausible"]
