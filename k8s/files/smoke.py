"""`helm test`: asks the service at the given URL for a caption, and fails without one."""

import io
import json
import os
import sys
from urllib.request import Request, urlopen

from PIL import Image

image = io.BytesIO()
Image.radial_gradient("L").save(image, "PNG")
request = Request(f"{sys.argv[1]}/caption", image.getvalue())
if key := os.environ.get("MANYCAP_API_KEY", "").strip():
    request.add_header("Authorization", f"Bearer {key}")
with urlopen(request, timeout=60) as response:
    reply = json.load(response)
print(f"{reply['model']}: {reply['captions'][0]['text']}")
