// The thumbnails of a page that holds them all, in `data.sheets`.

function fetchSheet(view, numbers) {
  const size = look.columns ** 2, number = Math.floor(numbers[0] / size), sheet = data.sheets[number];
  const original = { numbers: sheet.ranges[0].map((_, place) => number * size + place), ...sheet };
  return view === "aligned" ? alignedSheet(original) : original;
}
