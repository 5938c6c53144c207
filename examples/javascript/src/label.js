export function label(name, count) {
  var ending = count === 1 ? "" : "s";
  return `${count} ${name}${ending}`;
}
