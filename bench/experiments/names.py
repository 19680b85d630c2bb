"""The experiments by name. Listing them imports nothing else."""

TASKS = {
    "Video instance segmentation": {
        "table1": "VIS methods with and without the ELVIS head, on synthetic dark video",
        "table2": "The same methods on real dark video",
        "table3": "Synthesizers, judged by GenVIS on real dark video",
        "tableS1": "Instances in each test video",
        "tableS2": "GenVIS on real dark video, keeping 100 tracks",
        "ready": "A segmenter that needs no training, and enhancing first",
        "darkness": "Score against exposure, noise and blur",
        "transfer": "Trained on one synthesizer, tested on every other and on real dark video",
    },
    "Detection": {
        "nod": "NOD: detection under extreme low light",
        "shelf": "An off-the-shelf detector on bright images, darkened by each synthesizer",
    },
    "Enhancement": {
        "table5": "Synthesizers, judged by SDSD-Net on real dark pairs",
        "tableS3": "Table 5 after histogram matching",
    },
    "Synthesis": {
        "compare": "Synthesizers side by side: realism, what they teach, and speed",
        "realism": "Synthesizers against each set of real dark footage",
        "table4": "VDP-Net's cosine loss and temporal fusion, judged by realism",
        "estimators": "The error of VDP-Net and Lin's estimator in each parameter",
    },
}
TITLES = {name: title for tables in TASKS.values() for name, title in tables.items()}
EXPERIMENTS = {
    name: TITLES[name] for name in sorted(TITLES, key=lambda name: (name[:5] != "table", name)) if name != "compare"
}
