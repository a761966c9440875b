const data = await unpack();
showSolutions(data);
showProblems(data);
if (data.comparisons.length) showComparison(data);
start();
