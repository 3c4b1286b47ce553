"""The layers of ``InvariantEncoder``. docs/models.md says what it does, and ``recipe`` has every constant.

``prepare`` makes two views of an image, from levels that were measured on a sample that does not depend on
the seed. Each of the ``branches`` describes one view:

- A patch branch turns each patch upright by its gradient, and sums an RBM's statistics in rings. Rare units
  count for more, which helps where the class lies in one small spot. The finest scale sees only the channels'
  first principal component, because cameras and JPEG keep no colour there.
- A shape branch pools oriented filters on a polar grid. A PCA of their circular harmonics is the code, from
  which the angles come. An orbit-pooled RBM is set on the code by k-means over orbits.
- The measurements are of size and brightness, in the file's own pixels.

Each branch's output layer whitens it partly, and damps the directions in which disturbed copies move much
more than the images differ. A fixed rotation then makes its features about equally strong. That changes no
distance, and so affects only measures that take each feature alone, as the γ-score does.

The measurements' share of the joined vector grows with the effective number of channels, which is about 1 for
the colours of a stain and nearly 3 for three separate dyes. Each other branch counts for more, the closer
images are to their nearest neighbours in it. So shape counts for more in silhouettes than in tissue.

Forward passes are pure functions of arrays, NumPy's or torch's, so that they run on threads, on a device
and under ``torch.export`` alike. Fitting is done with NumPy, on a bounded sample.
"""
