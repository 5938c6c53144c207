export function total(prices) {
  var sum = 0;
  for (var price of prices) sum += price;
  return sum;
}
