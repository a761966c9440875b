if (byId("filter")) {
  const data = await unpack();
  document.body.classList.add("scripts-run");
  showSurvivors(data);
  if (byId("matrix-cells")) showMatrix(data);
}
document.body.dataset.ready = "";
