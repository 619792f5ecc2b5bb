// Copy a methods paragraph. Where the browser allows no clipboard, the text is left selected.
for (const button of document.querySelectorAll("button.copy")) {
  const text = button.closest("figure").querySelector(".methods");
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    const copied = await navigator.clipboard?.writeText(text.innerText).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
  });
}
