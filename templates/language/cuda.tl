"""`triton.language.extra.cuda`."""

from tilecast.language import launch_dependents as gdc_launch_dependents
from tilecast.language import num_threads, num_warps
from tilecast.language import wait_for_predecessor as gdc_wait
