"""The papers' tables and figures. The way in is ``rotrbm reproduce``; nothing here is a public interface."""
