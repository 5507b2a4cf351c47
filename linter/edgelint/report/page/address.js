// What is selected is in the address, and what is open in its entry of the history, so that links, Reload, Back and Forward all work.

const WHERE = ["model", "method", "target"];

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function linkTo({ model, method, target }, selection = {}) {
  return `#${new URLSearchParams({ model, method, target, ...selection })}`;
}

// Stepping through a list would otherwise fill the history.
function replaceAddress(link) {
  history.replaceState(history.state, "", link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
