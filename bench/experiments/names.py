"""The experiments by name. Listing them imports nothing else."""

EXPERIMENTS = {
    "table1": "VIS methods with and without the ELVIS head, on synthetic dark video",
    "table2": "The same methods on real dark video",
    "table3": "Synthesizers, judged by GenVIS on real dark video",
    "table4": "VDP-Net's cosine loss and temporal fusion, judged by realism",
    "table5": "Synthesizers, judged by SDSD-Net on real dark pairs",
    "tableS1": "Instances in each test video",
    "tableS2": "GenVIS on real dark video, keeping 100 tracks",
    "tableS3": "Table 5 after histogram matching",
    "estimators": "The error of VDP-Net and Lin's estimator in each parameter",
    "ready": "A segmenter that needs no training, and enhancing first",
}
TITLES = EXPERIMENTS | {"compare": "Synthesizers side by side: realism, what they teach, and speed"}
