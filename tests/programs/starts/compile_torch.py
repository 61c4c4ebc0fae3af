"""Compiles a transformer layer, and prints the milliseconds that Dynamo's own timer gives."""

import torch
import torch._dynamo.utils

layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True).cuda()
compiled = torch.compile(layer)
compiled(torch.randn(8, 64, 256, device="cuda")).sum().backward()
torch.cuda.synchronize()
print("compiled", 1000 * torch._dynamo.utils.calculate_time_spent()["total_wall_time"], flush=True)
