"""Energies, conditionals, CD statistics, orientation inference and regularisers.

Equation numbers are those of Giuffrida and Tsaftaris, "Unsupervised Rotation Factorization in Restricted
Boltzmann Machines". Everything here works on upright views. By Lemma 1, W_s = R_s W, so
xᵀ W_s = (R_sᵀ x)ᵀ W: one matrix applied to the views of an image stands in for the V × H × S tensor.
"""
