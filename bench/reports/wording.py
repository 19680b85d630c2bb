"""The words that the Markdown and the HTML leaderboards share."""

MARK = "Made by `bench leaderboard` from results/. Do not edit."
BIBLIOGRAPHY_FILE = "latex/references.bib"

TITLE = "What darkbench has found"
ANSWERS = "Answers"
CLAIMS = "The papers' claims"
EXPERIMENTS = "Experiments"
OTHER_FINDINGS = "Other runs"
CHART = "The same as a chart"
COMMANDS = "The command for each row"

ABOUT_ANSWERS = (
    "A synthesizer darkens bright footage, so that a model can learn from its labels: lv, cui, lin and ours (ELVIS) "
    "come from papers, and matched is darkbench's own. Each answer is made from the stored results, with real dark "
    "data before simulated, and holds for the data and the scale that it names. Brackets are 95% intervals of a paired "
    "difference. A tie does not show two methods equal."
)
ABOUT_CLAIMS = (
    "A claim is confirmed if every difference that it names is in its favour beyond doubt, contradicted if one is "
    "against it beyond doubt, and otherwise unresolved. Only the direction is tested, and only at the scale and on the "
    "data that are named. Smaller models or other data than a paper's cannot show that its own figures are wrong."
)
ABOUT_EXPERIMENTS = (
    "Only retrained rows of one table, data set, scale and set of seeds are ranked together. A rank orders the means; "
    "only a verdict or bold type marks a difference beyond doubt. Minutes are those of every stage behind a row, "
    "shared ones included."
)
