/** The window whose address bar and theme we follow: TensorBoard's if we are its frame, else our own. */
function findHost(): Window {
  try {
    return window.parent.document.querySelector("tb-webapp") ? window.parent : window;
  } catch {
    return window;
  }
}

export const host = findHost();
export const inTensorBoard = host !== window;
