from genrm_gateway.client.scoring import score_rows

__all__ = ["score_rows"]
