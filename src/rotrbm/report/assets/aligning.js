// The aligned view, drawn from the original one: storing both would double the file and the time to write it.

/** The median colour along the border of the tile in `context`, for the corners that a turn leaves bare. */
function borderColour(context) {
  const { tile } = look, pixels = context.getImageData(0, 0, tile, tile).data;
  const rim = [...Array(tile).keys()].flatMap((k) => [k, k * tile, k * tile + tile - 1, tile * (tile - 1) + k]);
  return `rgb(${[0, 1, 2].map((c) => Uint8Array.from(rim, (at) => pixels[4 * at + c]).sort()[2 * tile])})`;
}

/** The same sheet with each image centred, scaled and turned upright, as the model sees it. */
async function alignedSheet({ numbers, planes, ranges }) {
  const { tile, columns } = look;
  const blank = (width, height) => new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  const from = blank(tile, tile), to = blank(tile, tile);
  const aligned = (bitmap) => {
    const sheet = blank(bitmap.width, bitmap.height);
    numbers.forEach((i, place) => {
      const left = (place % columns) * tile, top = Math.floor(place / columns) * tile;
      const [row, column, reach] = data.windows[i], zoom = 0.5 / reach;
      from.drawImage(bitmap, -left, -top);
      to.reset();
      to.fillStyle = borderColour(from);
      to.fillRect(0, 0, tile, tile);
      to.translate(tile / 2, tile / 2);
      to.scale(data.mirrored?.[i] ? -zoom : zoom, zoom);
      to.rotate((data.angle[i] * Math.PI) / 180); // clockwise, which undoes the pose
      to.drawImage(from.canvas, -column * tile, -row * tile);
      sheet.drawImage(to.canvas, left, top);
    });
    return sheet.canvas;
  };
  return { numbers, ranges, planes: (await Promise.all(planes.map(bitmapOf))).map(aligned) };
}
