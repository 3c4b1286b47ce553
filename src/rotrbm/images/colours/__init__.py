"""Matching the colours of stained pictures to the training images'.

1. A model keeps the colour moments of a sample of its training images (`sampling.py`).
2. A batch is a slide, or a folder of single images. One affine map of red, green and blue is fitted to a
   sample of it (`maps.py`). A folder from several microscopes gets one for each light (`lights.py`).
3. By default the map is used only if the model finds the sample clearly more familiar with it (`batches.py`).

All this is settled when a set is opened. Its reader then applies the maps, so an image's pixels do not depend
on which others are read with it, or in which process. The pixels as they are stored, which measurements use,
never change.
"""
