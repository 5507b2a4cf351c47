// What is shown is in the address, so that links, Reload, Back and Forward all work.

const WHERE = ["model", "method", "target"];

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function linkTo({ model, method, target }, selection = {}) {
  return `#${new URLSearchParams({ model, method, target, ...selection })}`;
}

// Stepping through a list would otherwise fill the history.
function replaceAddress(link) {
  history.replaceState(null, "", link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
