"""Sample images, for the demos, the web UI and the validation of exports.

The main one is "Motorcycle" from the Middlebury 2014 stereo data (Scharstein, Hirschmüller, Kitajima, Krathwohl, Nešić,
Wang and Westling, GCPR 2014), at the quarter size that scikit-image distributes. Its disparity was converted to metres.
"""

from pathlib import Path

IMAGE_PATH = Path(__file__).with_name("motorcycle.jpg")
DEPTH_PATH = Path(__file__).with_name("motorcycle.depth.png")
FOCAL_LENGTH = 994.978
IMAGE_CREDIT = "Image: Middlebury 2014 stereo data (Scharstein et al.), through scikit-image."
CREDIT = "Motorcycle and its ground truth: Middlebury 2014 stereo data (Scharstein et al.), through scikit-image."

# A portrait and a close-up, which have no ground truth.
OTHER_IMAGE_PATHS = (Path(__file__).with_name("astronaut.jpg"), Path(__file__).with_name("coffee.jpg"))
OTHER_CREDIT = "Astronaut: NASA, public domain. Coffee: Rachel Michetti, CC0. Both through scikit-image."
