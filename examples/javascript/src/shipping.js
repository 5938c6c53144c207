export function shipping(sum) {
  if (sum >= 50) {
    var fee = 0;
  } else {
    var fee = 5;
  }
  return fee;
}
