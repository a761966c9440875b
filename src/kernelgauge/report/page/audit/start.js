if (byId("filter")) {
  const data = await unpackFaults();
  showSurvivors(data);
  if (byId("matrix-cells")) showMatrix(data);
  if (byId("additions")) showAdditions(data);
}
start();
