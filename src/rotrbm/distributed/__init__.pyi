from ._training import fit as fit
