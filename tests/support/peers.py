"""Other people's scorers, as oracles and as yardsticks. As a script: trackeval on a folder, printing JSON."""

import contextlib
import io
import json
import sys
from pathlib import Path

import numpy as np

BOX_METRICS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


def coco_api(reader, evaluator, gt, results, kind="bbox"):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = reader(str(gt))
        run = evaluator(truth, truth.loadRes(str(results)), kind)
        run.evaluate()
        run.accumulate()
        run.summarize()
    return {name: None if value < 0 else 100 * value for name, value in zip(BOX_METRICS, run.stats, strict=False)}, run


def pycocotools_scores(gt, results, kind="bbox"):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    return coco_api(COCO, COCOeval, gt, results, kind)


def faster_coco_eval_scores(gt, results, kind):
    from faster_coco_eval import COCO, COCOeval_faster

    return coco_api(COCO, COCOeval_faster, gt, results, kind)


def trackeval_paths(folder):
    return folder / "gt/youtube_vis_val/gt.json", folder / "trackers/youtube_vis_val/ours/data/results.json"


def trackeval_scores(folder):
    import trackeval

    quiet = dict.fromkeys(
        ("PRINT_RESULTS", "PRINT_CONFIG", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"), False
    )
    places = {
        "GT_FOLDER": f"{folder}/gt/",
        "TRACKERS_FOLDER": f"{folder}/trackers/",
        "SPLIT_TO_EVAL": "val",
        "PRINT_CONFIG": False,
    }
    settings = {
        "USE_TIME_RANGES": False,
        "AREA_RANGES": [[0, 128**2], [128**2, 256**2], [256**2, 1e10]],
        "PRINT_CONFIG": False,
    }
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = trackeval.Evaluator(quiet | {"LOG_ON_ERROR": None})
        output, _ = evaluator.evaluate([trackeval.datasets.YouTubeVIS(places)], [trackeval.metrics.TrackMAP(settings)])
    combined = output["YouTubeVIS"]["ours"]["COMBINED_SEQ"]["cls_comb_cls_av"]["TrackMAP"]
    precision, recall = 100 * np.asarray(combined["AP_all"]), 100 * np.asarray(combined["AR_all"])
    return {"AP": precision.mean(), "AP50": precision[0], "AP75": precision[5], "AR100": recall.mean()}


if __name__ == "__main__":
    print(json.dumps(trackeval_scores(Path(sys.argv[1]))))
